"""The deps step, which supplies the packages that a recipe needs and the machine lacks."""
