"""Places the start-up hook, which pyproject.toml cannot express. All metadata is there."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# Guarded, so that a checkout that was moved or deleted does not put an error before every Python command.
GUARDED_CALL = "try: import _mass_shim\nexcept ModuleNotFoundError: pass\nelse: _mass_shim.install()"
HOOK_FILES = {
    # For Python 3.14. The name must sort after "__editable__...", whose path entry makes the module importable.
    "mass_shim.pth": f"import sys; exec({GUARDED_CALL!r})",
    # Python 3.15 calls this entry point, and ignores the import line in a .pth file of the same name (PEP 829).
    "mass_shim.start": "_mass_shim:install",
}


class BuildWithHook(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel ignores build_lib and packs only the install command's directory.
        directory = Path(self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib)
        directory.mkdir(parents=True, exist_ok=True)
        for name, line in HOOK_FILES.items():
            (directory / name).write_text(f"{line}\n", encoding="utf-8")


setup(cmdclass={"build_py": BuildWithHook})
