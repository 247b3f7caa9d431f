"""The site's own mounts, device files and variables, from the profiles that apply."""
