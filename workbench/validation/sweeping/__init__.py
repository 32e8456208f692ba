"""`sweep`: a sampler's exact law, from all of its inputs."""
