"""Pictures with depth, and the task of SideRT."""
