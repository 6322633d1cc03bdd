"""Metres from one image: SideRT and its encoders."""
