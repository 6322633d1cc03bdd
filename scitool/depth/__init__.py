"""Depth from one image: SideRT, published models, and prediction with either."""
