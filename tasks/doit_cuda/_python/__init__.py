"""Python interpreters, their packages and private environments, and the calls to a project's build backend."""
