"""The clone and patch steps, which make a recipe's source and never lose an edit in it."""
