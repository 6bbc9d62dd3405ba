"""The README's URL line behind a catch-all, and the check for a line that comes too late."""

import pytest
from django.conf.urls.i18n import i18n_patterns
from django.contrib import admin
from django.contrib.auth.models import User
from django.core import checks
from django.http import HttpResponse
from django.urls import (
    clear_script_prefix,
    include,
    path,
    re_path,
    register_converter,
    resolve,
    set_script_prefix,
)
from django.urls.converters import SlugConverter
from django.utils import translation

from tests.docs.pages import README, blocks


def page(request, *args, **kwargs):
    return HttpResponse()


class Username(SlugConverter):
    def to_python(self, value):
        return User.objects.get(username=value)


register_converter(Username, "username")
ADMIN = path("admin/", admin.site.urls)
BUS = path("bus/", include("djbus.urls"))
CMS = re_path(r"^((?:[\w\-]+/)*)$", page, name="serve")
SPA = re_path("", page)

# The project's patterns, its line for djbus, and what the warning must name.
PROJECTS = {
    "cms": ([ADMIN, path("", include([CMS]))], [BUS], ["/bus/ ", "(?:[", "serve"]),
    "flatpages": ([ADMIN, path("<path:url>", page)], [BUS], ["<path:url>", f"{__name__}.page"]),
    "spa": ([ADMIN, SPA], [BUS], ["/bus/ ", f"{__name__}.page"]),
    "admin at the root": ([path("", admin.site.urls)], [BUS], ["/bus/ ", "catch_all_view"]),
    "only inner pages": ([ADMIN, path("<a>/<b>/<int:c>/", page)], [BUS], ["/bus/jobs/1/ "]),
    "only assets": ([ADMIN, re_path("/assets/", page)], [BUS], ["/bus/assets/1/1 "]),
    "languages": (i18n_patterns(ADMIN, CMS), i18n_patterns(BUS), ["/en-us/bus/ ", "serve"]),
    "no prefix for the default language": (
        i18n_patterns(ADMIN, CMS, prefix_default_language=False),
        [BUS],
        ["/bus/ ", "serve"],
    ),
}


def warnings(settings, patterns):
    settings.ROOT_URLCONF = tuple(patterns)
    with translation.override(settings.LANGUAGE_CODE):
        return [one for one in checks.run_checks(tags=["djbus"]) if one.id != "djbus.W004"]


def after(code, patterns):
    names = {"urlpatterns": list(patterns), "path": path, "include": include}
    exec(code, names)
    return names["urlpatterns"]


@pytest.mark.parametrize(("own", "late", "named"), PROJECTS.values(), ids=PROJECTS)
def test_late_line_is_told_what_shadows_it_and_the_line_of_the_readme(settings, own, late, named):
    [readme] = [block for block in blocks(README) if "djbus.urls" in block]

    [warning] = warnings(settings, [*own, *late])

    assert warning.id == "djbus.W009"
    assert [words for words in named if words not in warning.msg] == []
    assert warning.hint.rpartition(": ")[2] in readme
    assert warnings(settings, after(readme, own)) == []
    assert resolve("/bus/jobs/7/").view_name == "djbus:job"


def test_advice_keeps_a_prefix_under_the_admin_and_leaves_out_the_script_name(settings, request):
    request.addfinalizer(clear_script_prefix)
    set_script_prefix("/site/")

    [warning] = warnings(settings, [ADMIN, path("admin/bus/", include("djbus.urls"))])

    assert warning.msg.startswith("/admin/bus/ does not reach djbus")
    assert warnings(settings, after(warning.hint.rpartition(": ")[2], [ADMIN])) == []
    assert resolve("/admin/bus/").view_name == "djbus:overview"


def test_converter_that_cannot_reach_the_database_stops_no_command(settings):
    assert warnings(settings, [ADMIN, path("<username:user>/", page), BUS]) == []


def test_prefix_with_a_parameter_stops_no_command(settings):
    assert warnings(settings, [ADMIN, path("<shop>/bus/", include("djbus.urls"))]) == []
