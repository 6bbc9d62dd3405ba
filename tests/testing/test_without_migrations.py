from tests.support.databases import default_database

TEST = """
from djbus import testing
from tests.tasks.samples import echo

def test_job_runs(db):
    result = echo.enqueue(7)
    testing.drain()
    assert echo.get_result(result.id).return_value == 7
"""


def test_projects_tests_work_with_nomigrations(site):
    database = default_database()
    database["TEST"] = {"NAME": f"{database['NAME']}_unmigrated"}
    project = site(code={"test_jobs.py": TEST}, DATABASES={"default": database})
    for name in [name for name in project.env if name.startswith("PYTEST_")]:
        del project.env[name]
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    command = project.start("-m", "pytest", "-p", "pytest_django.plugin", "--nomigrations")
    assert command.wait() == 0, command.log
    assert "1 passed" in command.output
