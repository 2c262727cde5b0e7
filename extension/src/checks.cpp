// Runs a check on all GPUs at once, and reports every one that fails it.
#include "checks.h"

namespace probe {

void run_check(const std::string& name, const Options& options, Devices& devices, Report& report) {
    std::vector<std::future<Checked>> running;
    for (auto& each : devices) {
        running.push_back(std::async(std::launch::async, [&, device = each.get()] {
            device->use();
            if (name == kMemoryCheck) return check_memory(*device, options.memory);
            return check_compute(*device, name == kBurn ? options.burn : 0);
        }));
    }
    Matrix matrix{name, {{}}, name == kMemoryCheck ? "bandwidth (GB/s)" : "tensor cores (TFLOP/s)"};
    std::string errors;
    Failure gravest = Failure::none;
    for (size_t number = 0; number < devices.size(); ++number) {
        std::string gpu = "GPU " + std::to_string(number) + ", " + name + ": ";
        try {
            Checked checked = running[number].get();
            matrix.rows[0].push_back(checked.rate);
            report.covered.push_back(gpu + checked.covered);
        } catch (const Error& error) {
            errors += (errors.empty() ? "" : "\n") + gpu + error.what();
            gravest = std::max(gravest, error.kind);
        }
    }
    if (!errors.empty()) throw Error(gravest, errors);
    report.matrices.push_back(matrix);
}

}  // namespace probe
