"""The detail screen. Its blocks and buttons are named by their ids in `detail.kv`."""

from kivy.factory import Factory
from kivy.properties import NumericProperty, ObjectProperty
from kivy.uix.screenmanager import Screen

from dwellrank_demo.app.products import NO_PRODUCT, Product
from dwellrank_demo.app.widgets import load_rules

SIMULATED_REVIEWS = {
    5: ("Better than the picture", "Well made, and the colour is just as shown. I have ordered a second."),
    4: ("Good value", "Arrived two days early and has held up to daily use since."),
    3: ("Does the job", "Fine for the price, though smaller than I had expected."),
    2: ("Not for me", "The finish looked worn within a month. Returning it was easy."),
}


class DetailScreen(Screen):
    product = ObjectProperty(NO_PRODUCT, rebind=True)
    view = NumericProperty(0)
    """The index of the gallery picture that is shown large."""

    def show(self, product: Product, simulated: bool) -> None:
        self.product, self.view = product, 0
        self.ids.page.to_top()
        self.ids.facts.clear_widgets()
        for name, value in product.specifications.items():
            fact = Factory.Fact()
            fact.name, fact.value = name, value
            self.ids.facts.add_widget(fact)
        self.ids.quotes.clear_widgets()
        if simulated and product.rating and product.reviews:
            best = 5 if product.rating >= 4 else 4
            for stars in range(best, best - min(3, product.reviews), -1):
                quote = Factory.Quote()
                quote.stars, (quote.title, quote.text) = stars, SIMULATED_REVIEWS[stars]
                self.ids.quotes.add_widget(quote)


load_rules(__file__)
