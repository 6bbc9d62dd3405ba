from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

CATALOGUE = {
    ("coffee", "Coffee"): [
        ("Espresso blend, 1 kg", "24.00", 30),
        ("Filter papers", "4.50", 40),
        ("Hand grinder", "59.00", 5),
    ],
    ("stationery", "Stationery"): [
        ("Dotted notebook", "12.90", 30),
        ("Fountain pen", "38.00", 5),
        ("Ink, blue-black", "8.40", 20),
    ],
}


def stock_the_stores(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    stores = apps.get_model("shop", "Store").objects.using(editor.connection.alias)
    for (slug, title), products in CATALOGUE.items():
        store, _ = stores.get_or_create(slug=slug, defaults={"name": title})
        for name, price, stock in products:
            store.product_set.get_or_create(name=name, defaults={"price": price, "stock": stock})


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]
    operations = [migrations.RunPython(stock_the_stores, migrations.RunPython.noop)]
