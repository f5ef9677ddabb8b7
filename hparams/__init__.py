"""Named settings, each a short diff of a parent. Importing this registers them."""
