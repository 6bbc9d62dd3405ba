from django.contrib import admin
from django.urls import include, path

from example_project.shop import views

urlpatterns = [
    path("", views.home, name="home"),
    path("stores/<slug:store>/", views.storefront, name="storefront"),
    path("stores/<slug:store>/say/", views.say, name="say"),
    path("stores/<slug:store>/orders/<uuid:order_id>/", views.order, name="order"),
    path("stores/<slug:store>/exports/", views.start_export, name="exports"),
    path("stores/<slug:store>/exports/<int:job>/", views.export, name="export"),
    path("stores/<slug:store>/exports/<int:job>/orders.csv", views.download, name="download"),
    path("admin/", admin.site.urls),
    path("bus/", include("djbus.urls")),
]
