"""Maps the three plug-in folders under the `t2t_avsd` package. The rest is in pyproject.toml."""

from setuptools import find_packages, setup

PLUGIN_FOLDERS = ("problems", "models", "hparams")


def packages_in(folder: str) -> list[str]:
    return [folder, *(f"{folder}.{package}" for package in find_packages(folder))]


setup(
    packages=[
        *packages_in("t2t_avsd"),
        *(f"t2t_avsd.{package}" for folder in PLUGIN_FOLDERS for package in packages_in(folder)),
    ],
    package_dir={
        "t2t_avsd": "t2t_avsd",
        **{f"t2t_avsd.{folder}": folder for folder in PLUGIN_FOLDERS},
    },
)
