import pytest

from support.durable import Project


@pytest.fixture
def project(user):
    with Project(user) as project:
        yield project
