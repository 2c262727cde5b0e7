// The checks of one GPU's memory and SMs. Each throws an Error that names the fault.
#pragma once

#include "device.h"

namespace probe {

struct Checked {
    double rate;          // GB/s or TFLOP/s; negative if there is none
    std::string covered;  // how much of the GPU was checked
};

void run_check(const std::string& name, const Options& options, Devices& devices, Report& report);

Checked check_memory(Device& device, size_t most_bytes);
// With no `seconds`, a few hundredths of one.
Checked check_compute(Device& device, double seconds);
// What one SM's results add up to in one round.
uint64_t known_answer(Unit unit);

}  // namespace probe
