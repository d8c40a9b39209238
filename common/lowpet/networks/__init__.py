"""The networks. Each is a `VolumeNetwork`: a volume of any size and unit in, the same out."""
