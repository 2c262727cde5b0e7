"""`doit network`: tests the network between nodes, through a program of ours that runs on each."""
