"""What the admin needs, for the one scenario that opens pages."""

_CONTRIB = ["admin", "auth", "contenttypes", "messages", "sessions", "staticfiles"]

APPS = [f"django.contrib.{app}" for app in _CONTRIB]
SETTINGS = {
    "ALLOWED_HOSTS": ["testserver"],
    "MIDDLEWARE": [
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    "ROOT_URLCONF": "benchmarks.project.urls",
    "STATIC_URL": "/static/",
    "TEMPLATES": [
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {"context_processors": ["django.contrib.auth.context_processors.auth"]},
        }
    ],
}
