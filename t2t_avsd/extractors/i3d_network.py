"""The inflated Inception-v1 of Carreira and Zisserman (2017), under its checkpoint's names."""

from pathlib import Path

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from t2t_avsd.data.dialogue import Frames
from t2t_avsd.errors import UserError

_SCOPE = "RGB/inception_i3d"
_KINETICS_CLASSES = 400

# Channels of a block: branch 0; branch 1, in and out; branch 2, in and out; branch 3.
_BLOCKS = {
    "Mixed_3b": (64, 96, 128, 16, 32, 32),
    "Mixed_3c": (128, 128, 192, 32, 96, 64),
    "Mixed_4b": (192, 96, 208, 16, 48, 64),
    "Mixed_4c": (160, 112, 224, 24, 64, 64),
    "Mixed_4d": (128, 128, 256, 24, 64, 64),
    "Mixed_4e": (112, 144, 288, 32, 64, 64),
    "Mixed_4f": (256, 160, 320, 32, 128, 128),
    "Mixed_5b": (256, 160, 320, 32, 128, 128),
    "Mixed_5c": (384, 192, 384, 48, 128, 128),
}
# The size and strides of the max-pool before a block, over time, height and width.
_POOLS = {
    "Mixed_3b": ((1, 3, 3), (1, 2, 2)),
    "Mixed_4b": ((3, 3, 3), (2, 2, 2)),
    "Mixed_5b": ((2, 2, 2), (2, 2, 2)),
}


class InceptionI3d:
    """The RGB stream. `variables` maps each of the checkpoint's names to its Keras variable."""

    def __init__(self) -> None:
        self.variables: dict[str, keras.Variable] = {}
        clips = keras.Input((None, None, None, 3), dtype="float32")
        x = self._unit(clips, "Conv3d_1a_7x7", 64, size=7, strides=2)
        x = _max_pool(x, (1, 3, 3), (1, 2, 2))
        x = self._unit(x, "Conv3d_2b_1x1", 64)
        x = self._unit(x, "Conv3d_2c_3x3", 192, size=3)
        for name, channels in _BLOCKS.items():
            if name in _POOLS:
                x = _max_pool(x, *_POOLS[name])
            x = self._block(x, name, channels)
        # [batch, time, height, width, 3] -> [batch, time / 8, height / 32, width / 32, 1024]
        self.mixed_5c = keras.Model(clips, x)

        # The features stop short of the classifier, but the checkpoint holds it.
        self.classifier = keras.layers.Conv3D(_KINETICS_CLASSES, 1, dtype="float32")
        self.classifier.build(x.shape)
        self._name("Logits/Conv3d_0c_1x1/conv_3d", w=self.classifier.kernel, b=self.classifier.bias)

        self._mean_over_space = tf.function(
            lambda batch: tf.reduce_mean(self.mixed_5c(batch, training=False), axis=(2, 3)),
            autograph=False,
        )

    def features(self, clips: npt.NDArray[np.float32]) -> Frames:
        """[batch, time, height, width, 3] -> [batch, time / 8 * 1024], the earliest step first."""
        return self._mean_over_space(clips).numpy().reshape(len(clips), -1)

    def restore(self, checkpoint: Path) -> None:
        """Reads every variable from a TensorFlow 1 checkpoint, such as `FOLDER/model.ckpt`."""
        try:
            reader = tf.train.load_checkpoint(str(checkpoint))
            shapes = reader.get_variable_to_shape_map()
            for name, variable in self.variables.items():
                shape = list(variable.shape)
                # Sonnet keeps the batch statistics as [1, 1, 1, 1, channels].
                if shapes.get(name) not in (shape, [1, 1, 1, 1, *shape]):
                    raise UserError(
                        f"{checkpoint} is not an I3D-RGB checkpoint for Kinetics-400: "
                        f"it has no {name} of shape {shape}."
                    )
                variable.assign(reader.get_tensor(name).reshape(shape))
        except (tf.errors.OpError, RuntimeError, IndexError) as error:
            raise UserError(
                f"Cannot read {checkpoint}: its .index or .data file is missing or damaged."
            ) from error

    def _block(
        self, x: keras.KerasTensor, name: str, channels: tuple[int, ...]
    ) -> keras.KerasTensor:
        # The checkpoint names one layer unlike its fellows.
        odd_one = "0a" if name == "Mixed_5b" else "0b"
        narrow_1 = self._unit(x, f"{name}/Branch_1/Conv3d_0a_1x1", channels[1])
        narrow_2 = self._unit(x, f"{name}/Branch_2/Conv3d_0a_1x1", channels[3])
        pooled = _max_pool(x, (3, 3, 3), (1, 1, 1))
        branches = [
            self._unit(x, f"{name}/Branch_0/Conv3d_0a_1x1", channels[0]),
            self._unit(narrow_1, f"{name}/Branch_1/Conv3d_0b_3x3", channels[2], size=3),
            self._unit(narrow_2, f"{name}/Branch_2/Conv3d_{odd_one}_3x3", channels[4], size=3),
            self._unit(pooled, f"{name}/Branch_3/Conv3d_0b_1x1", channels[5]),
        ]
        return keras.ops.concatenate(branches, axis=-1)

    def _unit(
        self, x: keras.KerasTensor, name: str, channels: int, size: int = 1, strides: int = 1
    ) -> keras.KerasTensor:
        """A convolution, Sonnet's default batch normalisation, which has no scale, and a ReLU."""
        conv = keras.layers.Conv3D(channels, size, strides, "same", use_bias=False, dtype="float32")
        norm = keras.layers.BatchNormalization(scale=False, epsilon=1e-3, dtype="float32")
        x = keras.ops.relu(norm(conv(x)))
        self._name(f"{name}/conv_3d", w=conv.kernel)
        self._name(
            f"{name}/batch_norm",
            beta=norm.beta,
            moving_mean=norm.moving_mean,
            moving_variance=norm.moving_variance,
        )
        return x

    def _name(self, layer: str, **variables: keras.Variable) -> None:
        self.variables |= {f"{_SCOPE}/{layer}/{name}": each for name, each in variables.items()}


def _max_pool(
    x: keras.KerasTensor, size: tuple[int, ...], strides: tuple[int, ...]
) -> keras.KerasTensor:
    return keras.layers.MaxPooling3D(size, strides, "same", dtype="float32")(x)
