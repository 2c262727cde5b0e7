from doit_cuda.dodo import *  # noqa: F403
