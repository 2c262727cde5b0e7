"""What a build fetches for itself, by `git clone` or by CMake's downloads: locked, cached and carried offline."""
