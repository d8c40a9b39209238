"""How pairs of rings are grouped into a sinogram's planes, in a scanner and in list mode alike."""


def segment_table(rings: int, max_ring_difference: int, span: int) -> list[int]:
    """The number of planes in each segment, in the order 0, -1, +1, and so on."""
    planes_per_ring = 1 if span == 1 else 2
    direct = planes_per_ring * (rings - 1) + 1
    nearest = range(span // 2 + 1, max_ring_difference + 1, span)
    return [direct, *(direct - planes_per_ring * gap for gap in nearest for _ in "-+")]
