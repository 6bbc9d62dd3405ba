"""Settings for trying djbus on your own machine. They are not fit for a public site."""

import os
from datetime import timedelta

import django

from scripts.devdb import database_url, django_database

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "whitenoise.runserver_nostatic",
    "django.contrib.staticfiles",
    "djbus",
    "example_project.shop",
]

DATABASES = {"default": django_database(database_url())}

TASKS = {"default": {"BACKEND": "djbus.Backend"}}

# Each mail becomes a job, which hands it to the letter box.
QUEUED, LETTER_BOX = "djbus.contrib.mail.EmailBackend", "example_project.shop.letter_box.LetterBox"
if django.VERSION >= (6, 1):
    MAILERS = {
        "default": {"BACKEND": QUEUED, "OPTIONS": {"using": "letter_box"}},
        "letter_box": {"BACKEND": LETTER_BOX},
    }
else:
    EMAIL_BACKEND = QUEUED

DJBUS = {
    # Only Django before 6.1 needs this.
    "EMAIL_BACKEND": LETTER_BOX,
    "ALERTS": {"to": ["example_project.shop.on_call.tell"]},
    # Far shorter than the defaults, so that there is something to watch.
    "BACKOFF": {"base": 1, "cap": 10},
    "DRAIN": 10,
    "KEEP_FINISHED": timedelta(hours=1),
    "LEASE": 10,
    # With it, /bus/api/ and /bus/mcp answer. scripts/demo makes one, and prints it.
    "API_TOKEN": os.environ.get("SHOP_API_TOKEN"),
    "MIDDLEWARE": ["example_project.shop.tenancy.StoreJobMiddleware"],
    "TASK_OPTIONS": {
        "djbus.contrib.mail.tasks.deliver": {"queue_name": "mail", "priority": 10},
        # No partner may hold a thread for long, whichever task or subscriber calls it.
        "queue:partner-*": {"timeout": "30s"},
        # The accountant asks about these long after the other jobs have gone.
        "example_project.shop.tasks.books.send_*": {"keep": "90d"},
    },
    "WORKERS": {
        "shop": {"queues": ["default", "payments", "mail", "partner-*"], "threads": 6},
        # Slow work has a group of its own, where it cannot hold up a payment.
        "documents": {
            "queues": ["documents"],
            "threads": 2,
            # Such libraries leak, so the process is replaced at the first of these.
            "max_jobs": 100,
            "max_memory_mb": 512,
            "max_lifetime": timedelta(hours=1),
        },
        # These threads help out only with jobs that the first group has left waiting.
        "spare": {"queues": ["default", "mail"], "threads": 2, "standby": "5s"},
        # Jobs that only wait for others share one event loop.
        "async": {"queues": ["waits"], "coroutines": 100},
    },
    "DEPLOY_TASKS": {
        "lowercase_emails": {
            "task": "example_project.shop.tasks.backfills.lowercase_emails",
            "version": 2,
            "description": "So that nobody gets a newsletter twice.",
        },
        "check_catalogue": {
            "command": "check_catalogue --low 5",
            "every_deploy": True,
            "after": ["lowercase_emails"],
        },
    },
    "RECURRING_TASKS": {
        "inventory": {
            "task": "example_project.shop.tasks.stock.take_inventory",
            "schedule": "0 6 * * MON-FRI",
            "timezone": "Europe/Berlin",
            "description": "Before the warehouse opens.",
        },
        "reconcile": {
            "task": "example_project.shop.tasks.books.reconcile_payments",
            "schedule": "every 5s",
            "overlap": False,
            "description": "Takes longer than its interval.",
        },
        "sessions": {"command": "clearsessions", "schedule": "@daily", "missed": "skip"},
        "reindex": {"command": "bus reindex", "schedule": "30 3 * * *", "missed": "skip"},
    },
}

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "djbus.RevisionMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "example_project.shop.tenancy.store_request_middleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
DEBUG = os.environ.get("SHOP_DEBUG", "1") == "1"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "example_project.urls"
SECRET_KEY = os.environ.get("SHOP_SECRET_KEY", "for-the-example-only")
TIME_ZONE = "UTC"

# Browsers share cookies between ports, so the default names would log you out of other projects.
CSRF_COOKIE_NAME = "shop_csrftoken"
SESSION_COOKIE_NAME = "shop_sessionid"

STATIC_URL = "static/"
WHITENOISE_USE_FINDERS = True
