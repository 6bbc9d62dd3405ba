from typing import Any

from django import forms

from example_project.shop.models import Order, Product
from example_project.shop.tasks.stock import LARGEST_ORDER


class OrderForm(forms.Form):
    product = forms.ModelChoiceField(Product.objects.none(), empty_label=None)
    quantity = forms.IntegerField(min_value=1, max_value=LARGEST_ORDER, initial=1)
    email = forms.EmailField(initial="you@example.com", max_length=254)
    card = forms.ChoiceField(label="Test card", choices=Order.Card.choices)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, label_suffix="", **kwargs)
        self.fields["product"].queryset = Product.objects.here()


class RemarkForm(forms.Form):
    text = forms.CharField(max_length=200)
