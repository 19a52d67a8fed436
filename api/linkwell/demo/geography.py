"""The demo's facts: cities, with what they share with their country."""

from itertools import permutations

from linkwell_core.graph.facts import Fact

# Country: continent, main language, currency, cities.
_COUNTRIES = {
    "Argentina": ("South America", "Spanish", "Argentine peso", "Buenos Aires, Rosario, Mendoza, Salta, La Plata"),
    "Australia": ("Oceania", "English", "Australian dollar", "Sydney, Melbourne, Perth, Brisbane, Adelaide"),
    "Austria": ("Europe", "German", "euro", "Vienna, Graz, Linz, Salzburg, Innsbruck"),
    "Brazil": ("South America", "Portuguese", "real", "São Paulo, Rio de Janeiro, Recife, Manaus, Curitiba"),
    "Egypt": ("Africa", "Arabic", "Egyptian pound", "Cairo, Alexandria, Giza, Luxor, Aswan"),
    "France": ("Europe", "French", "euro", "Paris, Lyon, Marseille, Toulouse, Nantes"),
    "Germany": ("Europe", "German", "euro", "Berlin, Hamburg, Munich, Cologne, Leipzig"),
    "Italy": ("Europe", "Italian", "euro", "Rome, Milan, Naples, Turin, Florence"),
    "Japan": ("Asia", "Japanese", "yen", "Tokyo, Osaka, Kyoto, Sapporo, Nagoya"),
    "Mexico": ("North America", "Spanish", "Mexican peso", "Mexico City, Guadalajara, Monterrey, Puebla, Cancún"),
    "Morocco": ("Africa", "Arabic", "dirham", "Rabat, Casablanca, Fez, Marrakesh, Tangier"),
    "Poland": ("Europe", "Polish", "złoty", "Warsaw, Kraków, Łódź, Gdańsk, Poznań"),
    "Portugal": ("Europe", "Portuguese", "euro", "Lisbon, Porto, Braga, Coimbra, Faro"),
    "South Korea": ("Asia", "Korean", "won", "Seoul, Busan, Incheon, Daegu, Gwangju"),
    "Spain": ("Europe", "Spanish", "euro", "Madrid, Seville, Zaragoza, Málaga, Granada"),
    "United States": ("North America", "English", "US dollar", "Chicago, Boston, Seattle, Denver, Houston"),
}  # fmt: skip


def geography() -> list[Fact]:
    facts = []
    for country, (continent, language, currency, listed) in _COUNTRIES.items():
        cities = listed.split(", ")
        for place in (country, *cities):
            facts += [
                Fact(place, "continent", continent),
                Fact(place, "language", language),
                Fact(place, "currency", currency),
            ]
        facts += [Fact(city, "country", country) for city in cities]
        facts += [Fact(one, "same_country_as", other) for one, other in permutations(cities, 2)]
    return facts
