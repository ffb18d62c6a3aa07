import pytest
from click.testing import CliRunner

from proctor.cli.commands import app


@pytest.fixture
def cli():
    """Runs a command in this process. Bad input raises ProctorError."""
    return lambda *args: CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
