"""What the test process and every command that it starts have in common."""

SECRET_KEY = "only-for-tests"
INSTALLED_APPS = ["djbus", "tests.project"]
TASKS = {"default": {"BACKEND": "djbus.Backend"}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_TZ = True
TIME_ZONE = "UTC"
