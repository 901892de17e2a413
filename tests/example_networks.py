"""Examples of custom networks and layers, as a user would write them."""

import keras
from keras import layers

ADDED_LOSS = 7


class Jitter(keras.Layer):
    """An unregistered augmentation layer with a seed generator, weights and an added loss."""

    def __init__(self, deviation=0.1, **kwargs):
        super().__init__(**kwargs)
        self.deviation = deviation
        self.seed_generator = keras.random.SeedGenerator()

    def build(self, input_shape):
        self.gain = self.add_weight((), "ones")
        self.call_count = self.add_weight((), "zeros", trainable=False)

    def call(self, x, training=False):
        if training:
            self.call_count.assign_add(1)
            self.add_loss(ADDED_LOSS + 0 * self.gain)
            shape = keras.ops.shape(x)
            x = x + keras.random.normal(shape, 0, self.deviation, seed=self.seed_generator)
        return x * self.gain


class ModelWithoutConfig(keras.Model):
    """A model without `get_config`. The automatic config of a `Model` omits `activation`."""

    def __init__(self, activation="relu", **kwargs):
        super().__init__(**kwargs)
        self.projection = layers.Dense(4, activation)

    def call(self, x):
        return self.projection(keras.ops.mean(x, axis=(1, 3)))


def build_with_builtin_layers(image):
    x = layers.Conv2D(4, 3, kernel_regularizer=keras.regularizers.L2(1e-3), name="head")(image)
    x = layers.ReLU()(layers.BatchNormalization()(layers.Dropout(0.5)(x)))
    return layers.Dropout(0.2)(layers.Flatten()(keras.ops.mean(x, axis=1)))


def build_with_custom_layer(image):
    return keras.Sequential([layers.Flatten(), layers.Dense(8)])(Jitter()(image))


def build_dense_body(image, units=8, **options):
    return layers.Dense(units, **options)(keras.ops.mean(image, axis=(1, 3)))


def build_with_augmentation_and_shared_layers(image):
    image = layers.RandomFlip()(image)
    shared_encoder = keras.Sequential(
        [layers.Conv2D(2, 3), layers.BatchNormalization(), layers.Flatten()]
    )
    return shared_encoder(image[:, :16]) + shared_encoder(image[:, 16:])


def apply_unregistered_activation(x):
    return 2 * x
