import pytest


@pytest.fixture
def downloading(project, tmp_path_factory):
    """Its toolkits, compilers and torches are downloaded once for all tests."""
    project.env["DOIT_CUDA_CACHE_DIR"] = str(tmp_path_factory.getbasetemp().parent / "downloads")
    return project
