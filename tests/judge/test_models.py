"""The driver's names for GPUs, and the rows of models.csv that they lead to."""

import pytest

from doit_cuda._judge import gpu_models


@pytest.mark.parametrize(
    ("name", "model", "host", "nvlink"),
    [
        ("NVIDIA H100 80GB HBM3", "H100 SXM", 63, 450),
        ("NVIDIA H800", "H800 SXM", 63, 200),
        ("NVIDIA L4", "L4", 31.5, 0),
        ("NVIDIA T4G", "T4", 15.75, 0),
        ("NVIDIA PG509-210", "A100 SXM 80GB", 31.5, 300),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "A100 SXM 40GB", 31.5, 300),
        ("NVIDIA GeForce RTX 5060 Ti", "GeForce RTX 50 at x8", 31.5, 0),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "GeForce RTX 30 and 40 at x16", 31.5, 0),
        ("h100  pcie", "H100 PCIe", 63, 300),
        ("A100", "A100", 31.5, 0),
        ("NVIDIA X900", "", 0, 0),
    ],
)
def test_a_name_leads_to_its_links(name, model, host, nvlink):
    found = gpu_models.lookup(name)
    assert (found.name, found.host, found.nvlink, found.vgpu) == (model, host, nvlink, False)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("NVIDIA A40-16Q", "A40"),
        ("GRID T4-4Q", "T4"),
        ("NVIDIA H100-80C", "H100 PCIe"),
        ("NVIDIA H100XM-1-10CME", "H100 SXM"),
        ("NVIDIA H200-141C", "H200 NVL"),
        ("NVIDIA H800-80C", "H800 PCIe"),
        ("GRID A100D-3-40C", "A100 PCIe 80GB"),
        ("NVIDIA RTX6000-Ada-48Q", "RTX 6000 Ada"),
    ],
)
def test_a_vgpu_has_its_cards_links_and_not_its_memory(name, model):
    found = gpu_models.lookup(name)
    assert (found.name, found.vgpu, found.memory) == (model, True, 0)


@pytest.mark.parametrize(
    "name", ["NVIDIA H100-PCIE-96GB", "NVIDIA B200 PCIe", "NVIDIA H200 PCIe", "NVIDIA H100 CNX", "H100", "a100"]
)
def test_a_card_is_never_read_as_an_sxm_module(name):
    assert not gpu_models.lookup(name).soldered


def test_every_row_has_a_source_and_is_found_by_its_own_name():
    assert all(row["source"] and gpu_models.lookup(row["model"]).name == row["model"] for row in gpu_models.table())
