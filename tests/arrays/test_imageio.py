"""halgo.imageio, against files that Pillow and tifffile write and read."""

import io
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl

pytest.importorskip("OpenImageIO")
Image, ImageOps = pytest.importorskip("PIL.Image"), pytest.importorskip("PIL.ImageOps")
tifffile = pytest.importorskip("tifffile")
imread, imwrite = hl.imageio.imread, hl.imageio.imwrite


def pixels(*shape, dtype=np.uint8):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return (rng.standard_normal(shape) * 300).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def planar(image):
    array = np.asarray(image)
    return np.moveaxis(array, 2, 0) if array.ndim == 3 else array


def assert_same(got, want):
    assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("size", [(8, 9), (8, 1), (8, 3), (8, 4), (1, 9), (3, 3), (1, 1), (4, 2)])
@pytest.mark.parametrize(
    ("suffix", "dtypes"), [("png", "u1 u2"), ("tif", "u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8"), ("exr", "f2 f4")]
)
def test_planar_images_round_trip(tmp_path, suffix, dtypes, size):
    for dtype in dtypes.split():
        for channels in ((), (2,), (3,), (4,)):
            image = pixels(*channels, *size, dtype=dtype)
            imwrite(tmp_path / f"a.{suffix}", image)
            assert_same(imread(tmp_path / f"a.{suffix}"), image)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp", "a.tga", "é图.PNG"])
def test_other_programs_see_the_colours_and_alpha_that_were_written(tmp_path, name):
    image = pixels(4, 8, 9) | 1
    imwrite(tmp_path / name, image)
    assert_same(planar(Image.open(tmp_path / name)), image)


def test_sixteen_bit_colour_is_stored_in_sixteen_bits(tmp_path):
    image = pixels(3, 8, 9, dtype=np.uint16)
    imwrite(tmp_path / "a.png", image)
    assert (tmp_path / "a.png").read_bytes()[24] == 16
    assert_same(planar(Image.open(tmp_path / "a.png")), (image >> 8).astype(np.uint8))


@pytest.mark.parametrize(
    ("name", "mode", "options", "read_as"),
    [
        ("a.png", "P", {}, "RGB"),
        ("a.png", "P", {"transparency": 2}, "RGBA"),
        ("a.png", "1", {}, "L"),
        ("a.png", "LA", {}, "LA"),
        ("a.gif", "P", {}, "RGB"),
        ("a.bmp", "P", {}, "RGB"),
        ("a.jpg", "CMYK", {}, "RGB"),
        ("a.JPG", "RGB", {"progressive": True}, "RGB"),
        ("a.webp", "RGBA", {"lossless": True}, "RGBA"),
        ("a.tif", "RGBA", {"compression": "tiff_lzw"}, "RGBA"),
    ],
)
def test_reads_files_as_people_save_them(tmp_path, name, mode, options, read_as):
    Image.fromarray(pixels(8, 9, 4 if "A" in mode else 3)).convert(mode).save(tmp_path / name, **options)
    want = planar(Image.open(tmp_path / name).convert(read_as))
    np.testing.assert_allclose(imread(tmp_path / name), want.astype(int), atol=2 * name.lower().endswith("jpg"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels(8, 16)).save(tmp_path / "a.jpg", exif=exif)
    want = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")), int)
    np.testing.assert_allclose(imread(tmp_path / "a.jpg"), want, atol=2)


@pytest.mark.parametrize("shape", [(10, 8, 9), (3, 8, 9), (10, 8, 3), (2, 1, 1)])
def test_a_tiff_stack_is_written_back_as_pages(tmp_path, shape):
    stack = pixels(*shape, dtype=np.uint16)
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for page in stack:
            file.write(page, metadata=None)
    read = imread(tmp_path / "a.tif")
    assert type(read.max()) is np.uint16
    imwrite(tmp_path / "b.tif", read // 2)
    assert_same(tifffile.imread(tmp_path / "b.tif"), stack // 2)
    assert_same(imread(tmp_path / "a.tif", page=1), stack[1])


@pytest.mark.parametrize(("name", "shape"), [("a.tif", (5, 3, 8, 4)), ("a.tif", (6, 8, 9)), ("a.exr", (6, 8, 9))])
def test_colour_stacks_and_many_bands_round_trip(tmp_path, name, shape):
    image = pixels(*shape, dtype=np.float32)
    imwrite(tmp_path / name, image)
    assert_same(imread(tmp_path / name), image)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((5, 2, 8, 9), {"imagej": True}),
        ((5, 8, 9), {"imagej": True, "truncate": True}),  # as ImageJ saves what is over 4 GB
        ((2, 5, 3, 8, 9), {"ome": True, "photometric": "minisblack"}),
        ((5, 8, 9), {"volumetric": True, "tile": (16, 16, 16)}),
        ((5, 8, 9), {"compression": "zstd", "byteorder": ">"}),
    ],
)
def test_a_microscope_stack_keeps_its_axes(tmp_path, shape, options):
    stack = pixels(*shape, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stack, **options)
    imwrite(tmp_path / "b.tif", imread(tmp_path / "a.tif"))
    assert_same(imread(tmp_path / "b.tif"), stack)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_the_highest_value_whatever_the_file_stores(tmp_path, dtype):
    stored = pixels(2, 8, 9, dtype=dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite")
    assert_same(imread(tmp_path / "a.tif"), ~stored)


def test_a_thumbnail_is_no_page(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", pixels(8, 9))
    tifffile.imwrite(tmp_path / "a.tif", pixels(2, 2), subfiletype=1, append=True)
    assert_same(imread(tmp_path / "a.tif"), pixels(8, 9))


def test_a_stack_that_is_cut_short_is_an_error(tmp_path):
    pages = [Image.fromarray(page) for page in pixels(6, 64, 64)]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        os.truncate(tmp_path / "a.tif", file.pages[3].offset)
    with pytest.raises(OSError, match="Cannot read"):
        imread(tmp_path / "a.tif")


@pytest.mark.parametrize("dtype", [np.uint16, np.float32, np.float64])
def test_reads_a_tiff_of_tiled_planes(tmp_path, dtype):
    image = pixels(3, 40, 20, dtype=dtype)
    tifffile.imwrite(tmp_path / "a.tif", image, photometric="rgb", planarconfig="separate", tile=(16, 16))
    assert_same(imread(tmp_path / "a.tif"), image)


def test_pages_that_differ_are_read_one_at_a_time(tmp_path):
    for size in (8, 4):
        tifffile.imwrite(tmp_path / "a.tif", pixels(size, 9), append=True)
    with pytest.raises(ValueError, match="pick one with page="):
        imread(tmp_path / "a.tif")
    with pytest.raises(IndexError, match="no page 2"):
        imread(tmp_path / "a.tif", page=2)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: np.moveaxis(a, 0, 2),
        lambda a: np.moveaxis(a, 0, 2).copy(),
        lambda a: np.moveaxis(a[::-1], 0, 2).copy()[..., ::-1],
        lambda a: a.repeat(2, 2)[..., ::2],
        lambda a: a.astype(">u2"),
        np.asfortranarray,
        hl.Buffer,
        lambda a: pytest.importorskip("torch").from_numpy(a),
    ],
)
def test_writes_views_buffers_and_tensors(tmp_path, view):
    image = pixels(3, 8, 9, dtype=np.uint16)
    imwrite(tmp_path / "a.png", view(image))
    assert_same(imread(tmp_path / "a.png"), image)


def test_file_objects_and_bytes():
    image, file = pixels(3, 8, 9), io.BytesIO()
    imwrite(file, image, "PNG")
    assert_same(imread(file.getvalue()), image)
    assert_same(imread(io.BytesIO(file.getvalue())), image)


def test_a_mask_is_black_and_white(tmp_path):
    imwrite(tmp_path / "a.png", np.eye(5, dtype=bool))
    tifffile.imwrite(tmp_path / "a.tif", np.eye(5, dtype=bool))
    for name in ("a.png", "a.tif"):
        assert_same(imread(tmp_path / name), np.eye(5, dtype=np.uint8) * 255)


def test_other_keywords_go_to_the_libraries(tmp_path):
    image = pixels(3, 8, 9)
    imwrite(tmp_path / "a.jpg", image, quality=90, progressive=True)
    assert Image.open(tmp_path / "a.jpg").info["progressive"]
    imwrite(tmp_path / "a.png", image, compress_level=9)
    assert_same(imread(tmp_path / "a.png", mode="L"), np.asarray(Image.open(tmp_path / "a.png").convert("L")))
    assert_same(imread(tmp_path / "a.png", mode="RGB"), image)
    imwrite(tmp_path / "a.tif", image, compression="zlib")
    assert Image.open(tmp_path / "a.tif").info["compression"] == "tiff_adobe_deflate"


def test_quality_sets_the_size_of_a_jpeg(tmp_path):
    for quality in (20, 95):
        imwrite(tmp_path / f"{quality}.jpg", pixels(3, 64, 64), quality=quality)
    assert (tmp_path / "20.jpg").stat().st_size < (tmp_path / "95.jpg").stat().st_size / 2


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("a.jpg", pixels(3, 8, 9, dtype=np.uint16), "cannot hold uint16"),
        ("a.png", pixels(3, 8, 9, dtype=np.float32), "cannot hold float32"),
        ("a.png", pixels(8, 9, dtype=np.int16), "cannot hold int16"),
        ("a.png", pixels(8, 9, dtype=np.int64), "cannot hold int64"),
        ("a.tif", np.zeros((8, 9), complex), "image of complex128"),
        ("a.jpg", pixels(4, 8, 9), "cannot hold 4 channels"),
        ("a.bmp", pixels(2, 8, 9), "channel"),
        ("a.png", pixels(10, 8, 9), "10 pages"),
        ("a.png", pixels(0, 9), "some pixels"),
        ("a.doc", pixels(8, 9), "no image format 'doc'"),
    ],
)
def test_a_write_that_would_lose_data_is_refused_and_keeps_the_old_file(tmp_path, name, image, cause):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises((ValueError, OSError), match=cause):
        imwrite(tmp_path / name, image)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_a_write_goes_through_a_link_and_keeps_the_mode(tmp_path):
    (tmp_path / "a.png").touch(0o640)
    (tmp_path / "link.png").symlink_to("a.png")
    imwrite(tmp_path / "link.png", pixels(8, 9))
    assert_same(imread(tmp_path / "a.png"), pixels(8, 9))
    assert os.stat(tmp_path / "a.png").st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp", "a.gif"])
def test_a_truncated_file_is_an_error(tmp_path, name):
    Image.fromarray(pixels(64, 64, 3)).save(tmp_path / name)
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size // 2)
    with pytest.raises(OSError, match="Cannot read"):
        imread(tmp_path / name)


def test_a_missing_file_is_not_found(tmp_path):
    with pytest.raises(FileNotFoundError):
        imread(tmp_path / "a.png")


@pytest.mark.parametrize("shape", [(3, 8, 9), (3, 8, 4), (4, 2, 2)])
def test_the_copies_undo_each_other(shape):
    image = pixels(*shape)
    interleaved = hl.imageio.copy_to_interleaved(image)
    assert_same(interleaved, np.moveaxis(image, 0, 2))
    assert hl.imageio.is_interleaved(interleaved)
    assert_same(hl.imageio.copy_to_planar(interleaved), image)
