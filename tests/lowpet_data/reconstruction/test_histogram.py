import hashlib
from dataclasses import replace

import numpy as np
import pytest

import lowpet
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.listmode import Shares, open_listmode, write_realizations
from lowpet_data.reconstruction import open_beds, read_acquisition, reconstruct_scans
from lowpet_data.reconstruction.histogram import histogram
from lowpet_data.scanners import load_scanner
from support.scanners import TINY, blob_counts, peak_mm, write_scan

POINT_MM = (9, -14, 119)
# Of each event's index in [view, plane, radial], sorted, as int64: from the sinograms that STIR
# 6.3.1's lm_to_projdata makes of the prompts and of the delayeds.
STIR_SHA256 = {
    1: [
        "ca088956cb04cf09461db27245e52902ba07c4bf2f6fa064f8ab263db44b362c",
        "df7e1c11da30baad7d63bbc5a74e5c0df9e68c36493857a173ce39003cec00c3",
    ],
    11: [
        "4c007b328183d74969c9b6f19d270d5ed0fe449d77d4c8dd213b5c93c9c7f8a7",
        "0a60930c26f17b4a559f06ac127aec9358381da8a6020baad96f3fe1cad2ee47",
    ],
}


@pytest.mark.parametrize("span", STIR_SHA256)
def test_the_real_mmr_file_equals_stir_bin_for_bin(public_data, span):
    [scan], scanner = open_beds([public_data / "mmr-listmode/small_listmode_file.l"], None)
    digests = []
    for sinogram in histogram(scan, replace(scanner, span=span))[0]:
        bins = np.flatnonzero(sinogram.ravel() > 0)
        events = np.repeat(bins, sinogram.ravel()[bins]).astype("<i8")
        digests.append(hashlib.sha256(events.tobytes()).hexdigest())
        view, _, radial = np.unravel_index(bins, sinogram.shape)
        assert scanner.live[0][scanner.line_crystals[:, view, radial]].all()
    assert digests == STIR_SHA256[span]


def test_the_real_safir_point_source_is_at_the_origin(public_data):
    folder = public_data / "safir-listmode"
    scanner = load_scanner(folder / "DualRingPrototype_crystal_map.txt")
    acquisition = read_acquisition([folder / "coincidencesLM.clm.safir"], scanner=scanner)
    assert acquisition.prompt_counts == [1408]
    assert np.linalg.norm(peak_mm(reconstruct_scans(acquisition)[0])) < 0.2


@pytest.fixture(scope="module")
def crystals():
    """Rows of ring, detector, x, y, z: clockwise, far from z = 0, and with a gap between rings."""
    angles, heights = -2 * np.pi * (np.arange(80) + 0.3) / 80, 100 + np.r_[0:16:4, 17.5:32:4]
    return np.array(
        [
            (ring, detector, 50 * np.cos(angle), 50 * np.sin(angle), z)
            for ring, z in enumerate(heights)
            for detector, angle in enumerate(angles)
        ]
    )


def pairs_through(point_mm, crystals):
    towards = crystals[:, 2:] - point_mm
    towards /= np.linalg.norm(towards, axis=1, keepdims=True)
    return np.nonzero(towards @ towards.T < -np.cos(0.06))


def test_a_safir_point_source_lands_in_the_crystal_maps_coordinates(tmp_path, crystals):
    np.savetxt(tmp_path / "map.txt", crystals)
    a, b = pairs_through(POINT_MM, crystals)
    ring, detector = crystals[:, :2].astype(np.uint64).T
    events = ring[a] | ring[b] << 8 | detector[a] << 16 | detector[b] << 32
    times = np.array([1 << 63, (1 << 63) + 999], np.uint64)
    records = np.r_[times[:1], events, times[1:]]
    path = tmp_path / "scan.safir"
    path.write_bytes(b"SAFIR CListModeData".ljust(32, b"\0") + records.tobytes())
    acquisition = read_acquisition([path], scanner=load_scanner(tmp_path / "map.txt"))
    assert acquisition.prompt_counts == [len(events)]
    assert peak_mm(reconstruct_scans(acquisition)[0]) == pytest.approx(POINT_MM, abs=1)
    with pytest.raises(InputError, match="crystals that the scanner 'tiny' lacks"):
        read_acquisition([path], scanner=replace(TINY, numbering=np.zeros((8, 9), int)))


def test_a_petsird_point_source_lands_in_its_own_scanners_coordinates(tmp_path, crystals):
    petsird = pytest.importorskip("petsird")

    def moved(xyz):
        return petsird.RigidTransformation(matrix=np.c_[np.eye(3), xyz].astype(np.float32))

    corners = [petsird.Coordinate(c=np.float32(at) - 0.5) for at in np.ndindex(2, 2, 2)]
    elements = petsird.ReplicatedBoxSolidVolume(
        object=petsird.BoxSolidVolume(shape=petsird.BoxShape(corners=corners)),
        transforms=[moved(xyz) for xyz in crystals[:, 2:]],
    )
    modules = petsird.ReplicatedDetectorModule(
        object=petsird.DetectorModule(detecting_elements=elements), transforms=[moved([0, 0, 0])]
    )
    scanner = petsird.ScannerInformation(
        scanner_geometry=petsird.ScannerGeometry(replicated_modules=[modules]),
        event_energy_bin_edges=[petsird.BinEdges(edges=np.float32([400, 600]))],
    )
    pairs = np.transpose(pairs_through(POINT_MM, crystals)).tolist()
    events = [petsird.CoincidenceEvent(detection_bins=pair) for pair in pairs]
    blocks = [
        petsird.EventTimeBlock(
            time_interval=petsird.TimeInterval(start=1000 * second, stop=1000 * (second + 1)),
            prompt_events=[[events * (second + 1)]],
        )
        for second in range(2)
    ]
    with petsird.BinaryPETSIRDWriter(str(tmp_path / "scan.petsird")) as writer:
        writer.write_header(petsird.Header(scanner=scanner))
        writer.write_time_blocks([petsird.TimeBlock.EventTimeBlock(block) for block in blocks])
    [volume] = reconstruct_scans(read_acquisition([tmp_path / "scan.petsird"]))
    assert peak_mm(volume) == pytest.approx(POINT_MM, abs=1)
    framed = lowpet.reconstruct(tmp_path / "scan.petsird", tmp_path / "4d.nii", frames=["2x1"])
    totals = read_volume(framed["image"]).data.sum(axis=(0, 1, 2))
    assert totals / volume.data.sum() == pytest.approx([2 / 3, 4 / 3], rel=0.02)


def test_realisations_hold_the_events_of_the_decimated_files(tmp_path):
    prompts, delayeds = blob_counts((3, 1, 0), 4e5), blob_counts((0, 9, 2), 5e4)
    scan = open_listmode(write_scan(tmp_path / "scan.l", prompts, delayeds))
    shares = [Shares(0.3, 3, seed=7), Shares(0.05, 2, seed=7)]
    full, *parts = histogram(scan, TINY, shares)
    np.testing.assert_array_equal(full, [prompts, delayeds])
    files = [
        part["file"]
        for n, share in enumerate(shares)
        for part in write_realizations(scan, share, tmp_path / str(n))
    ]
    np.testing.assert_array_equal(parts, [histogram(open_listmode(f), TINY)[0] for f in files])


def test_a_bin_counts_past_16_bits(tmp_path):
    prompts = np.zeros(TINY.sinogram_shape, int)
    prompts[3, 4, 5] = 70_000
    scan = open_listmode(write_scan(tmp_path / "scan.l", prompts))
    counts = histogram(scan, TINY, [Shares(0.5, 2)])[:, 0, 3, 4, 5]
    assert counts[0] == counts[1] + counts[2] == 70_000


def test_times_of_flight_are_added_up_and_other_addresses_are_refused(tmp_path):
    counts = blob_counts((3, 1, 0), 1e4)
    two_bins = np.concatenate([counts, 2 * counts], axis=1)
    timed = write_scan(tmp_path / "tof.l", two_bins, keys={"%number of TOF time bins": 2})
    np.testing.assert_array_equal(histogram(open_listmode(timed), TINY)[0, 0], 3 * counts)
    with pytest.raises(InputError, match="beyond the sinogram"):
        histogram(open_listmode(write_scan(tmp_path / "wrong.l", two_bins)), TINY)


def test_compressed_list_mode_keeps_its_own_span(tmp_path):
    stored = replace(TINY, span=3, max_ring_difference=4)
    counts = blob_counts((3, 1, 0), 1e4, stored)
    path = write_scan(tmp_path / "scan.l", counts, scanner=stored)
    np.testing.assert_array_equal(read_acquisition([path], scanner=TINY).beds[0].prompts[0], counts)
