"""Python packages from finished builds: wheels, and editable installs."""
