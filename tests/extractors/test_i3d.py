import numpy as np
import pytest
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

from t2t_avsd import extractors
from t2t_avsd.errors import UserError
from t2t_avsd.extractors import i3d
from t2t_avsd.extractors.i3d_network import InceptionI3d


def save(values, folder):
    names = list(values)
    tf.raw_ops.SaveV2(
        prefix=str(folder / "model.ckpt"),
        tensor_names=names,
        shape_and_slices=[""] * len(names),
        tensors=list(values.values()),
    )
    return folder


@pytest.fixture(scope="module")
def network():
    return InceptionI3d()


@pytest.fixture(scope="module")
def values(network):
    """Random weights, on a scale that carries a signal through every layer."""
    random = np.random.default_rng(0)

    def draw(name, shape):
        if name.endswith("variance"):
            return random.uniform(0.5, 1.5, shape)
        return random.normal(0, np.sqrt(2 / np.prod(shape[:-1])) if len(shape) > 1 else 0.2, shape)

    return {
        name: draw(name, variable.shape).astype(np.float32)
        for name, variable in network.variables.items()
    }


@pytest.fixture(scope="module")
def weights_dir(values, tmp_path_factory):
    return save(values, tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="module")
def extractor(weights_dir):
    return extractors.create(
        f"i3d_rgb:wrapped@{i3d.checkpoint_fingerprint(weights_dir)}", weights_dir
    )


def numpy_i3d(values, clip):
    """Mixed_5c of [time, height, width, 3]. The checkpoint's names and shapes give the layers."""

    def patches(x, size, strides, fill):
        padding = []
        for length, extent, stride in zip(x.shape, size, strides, strict=False):
            total = max((-(-length // stride) - 1) * stride + extent - length, 0)
            padding.append((total // 2, total - total // 2))
        x = np.pad(x, [*padding, (0, 0)], constant_values=fill)
        every = sliding_window_view(x, size, (0, 1, 2))
        return every[:: strides[0], :: strides[1], :: strides[2]]

    def pool(x, size, strides):
        return patches(x, size, strides, -np.inf).max(axis=(4, 5, 6))

    def units(x, scope, stride=1):
        for name in sorted(values):
            if name.startswith(f"RGB/inception_i3d/{scope}") and name.endswith("/w"):
                kernel, norm = values[name], name.replace("conv_3d/w", "batch_norm")
                windows = patches(x, kernel.shape[:3], [stride] * 3, 0)
                x = np.tensordot(windows, kernel, ((4, 5, 6, 3), (0, 1, 2, 3)))
                x -= values[f"{norm}/moving_mean"]
                x /= np.sqrt(values[f"{norm}/moving_variance"] + 0.001)
                x = np.maximum(x + values[f"{norm}/beta"], 0)
        return x

    def blocks(x, *names):
        for name in names:
            inputs = [x, x, x, pool(x, (3, 3, 3), (1, 1, 1))]
            x = np.concatenate([units(inputs[i], f"Mixed_{name}/Branch_{i}") for i in range(4)], 3)
        return x

    x = pool(units(clip, "Conv3d_1", stride=2), (1, 3, 3), (1, 2, 2))
    x = blocks(pool(units(x, "Conv3d_2"), (1, 3, 3), (1, 2, 2)), "3b", "3c")
    x = blocks(pool(x, (3, 3, 3), (2, 2, 2)), "4b", "4c", "4d", "4e", "4f")
    return blocks(pool(x, (2, 2, 2), (2, 2, 2)), "5b", "5c")


def test_the_variables_are_exactly_those_of_deepminds_checkpoint(network, real_data):
    published = dict(tf.train.list_variables(str(real_data / "i3d" / "model.ckpt")))
    assert {name: list(each.shape) for name, each in network.variables.items()} == published


def test_no_variable_is_left_without_a_name(network):
    held = [*network.mixed_5c.weights, *network.classifier.weights]
    assert len(held) == 230
    assert set(map(id, held)) == set(map(id, network.variables.values()))


def test_a_checkpoint_gives_the_features_of_the_equations(extractor, values):
    pictures = np.random.default_rng(1).integers(0, 256, (16, 64, 40, 3), np.uint8)
    organisers_scaling = (pictures - np.uint8(128)) / 128
    expected = numpy_i3d(values, organisers_scaling).mean(axis=(1, 2)).reshape(2048)
    assert expected.std() > 0.1
    features = extractor.extract(iter(pictures))
    assert features.shape == (4, 2048)
    np.testing.assert_allclose(features[0], expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [("signed", [-1, -1 / 128, 0, 127 / 128]), ("wrapped", [1, 255 / 128, 0, 127 / 128])],
)
def test_each_recipes_scaling(recipe, expected):
    picture = np.array([0, 127, 128, 255], np.uint8)
    [window] = i3d.I3dRgb(lambda clips: clips, recipe).extract([picture])
    assert window.dtype == np.float32
    assert window.tolist() == [expected] * 16


@pytest.mark.parametrize("count", range(1, 42))
def test_the_windows_are_the_organisers(count):
    starts = range(0, max(count // 4, 1) * 4, 4)
    expected = [
        [at if at < count else start for at in range(start, start + 16)] for start in starts
    ]
    assert list(i3d.windows(range(count))) == expected


def test_the_name_holds_the_recipe_and_any_other_checkpoint(extractor, weights_dir):
    assert extractor.name == f"i3d_rgb:wrapped@{i3d.checkpoint_fingerprint(weights_dir)}"
    assert extractor.stream_name == "i3d_rgb"
    for name in ("i3d_rgb:wrapped", "i3d_rgb:wrapped@000000000000"):
        with pytest.raises(UserError, match=f"makes the features {extractor.name}"):
            extractors.create(name, weights_dir)


def test_other_values_have_another_fingerprint(tmp_path):
    one, two = (
        i3d.checkpoint_fingerprint(save({"w": np.float32([value])}, tmp_path)) for value in (1, 2)
    )
    assert one != two


def test_deepminds_checkpoint_goes_by_its_recipe_alone(real_data):
    weights = i3d.checkpoint_fingerprint(real_data / "i3d")
    assert i3d.I3dRgb(None, "signed", weights).name == "i3d_rgb:signed"
    with pytest.raises(UserError, match="missing or damaged"):  # It comes without its values.
        extractors.create("i3d_rgb:signed", real_data / "i3d")


def test_sonnets_own_shape_of_batch_statistics_loads(network, values, tmp_path):
    padded = {
        name: each.reshape(1, 1, 1, 1, -1) if "batch_norm" in name else each
        for name, each in values.items()
    }
    network.restore(save(padded, tmp_path) / "model.ckpt")
    for name, variable in network.variables.items():
        np.testing.assert_array_equal(variable.numpy(), values[name])


def test_a_bad_checkpoint_is_refused(network, values, tmp_path):
    with pytest.raises(UserError, match=r"model\.ckpt\.index is missing"):
        extractors.create("i3d_rgb:signed", tmp_path)

    first = dict([next(iter(values.items()))])
    with pytest.raises(UserError, match="not an I3D-RGB checkpoint"):
        network.restore(save(first, tmp_path) / "model.ckpt")

    for suffix in ("data-00000-of-00001", "index"):
        (tmp_path / f"model.ckpt.{suffix}").write_text("a pointer to a large file")
        with pytest.raises(UserError, match="missing or damaged"):
            network.restore(tmp_path / "model.ckpt")
