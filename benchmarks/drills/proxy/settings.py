import json
import os
import sys

SECRET_KEY = "drill"
USE_TZ = True
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "benchmarks.drills.proxy.urls"
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "djbus",
]
MIDDLEWARE = [
    "django.middleware.gzip.GZipMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
DATABASES = {"default": json.loads(os.environ["DRILL_DATABASE"])}
# Under WSGI, each of a stream's requests would otherwise open a connection.
if any("wsgi" in argument for argument in sys.argv):
    DATABASES["default"]["CONN_MAX_AGE"] = 60
TASKS = {"default": {"BACKEND": "djbus.Backend"}}
DJBUS = {"API_TOKEN": os.environ["DRILL_TOKEN"]}
