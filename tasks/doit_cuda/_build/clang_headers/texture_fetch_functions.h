// clang includes this header in every CUDA file. clangd gets this empty one where the toolkit has none.
