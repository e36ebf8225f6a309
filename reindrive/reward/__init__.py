"""The pairwise judge, and the reward that it gives a group of videos."""
