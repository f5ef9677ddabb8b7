"""Pretrained networks' files, and the layers that both extractors and models build from them."""
