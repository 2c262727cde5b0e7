"""Pure functions from measurements and facts to findings. verdict.judge is the only way in."""
