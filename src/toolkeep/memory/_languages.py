"""What a store's `language` stands for, beside the Snowball stemmer of that name."""

from functools import cache

import Stemmer

from .._core.errors import ConfigError

DEFAULT_LANGUAGE = "english"

# Words that say nothing of what a query is about. They are not part of the stored format.
_STOP_WORDS = {
    "english": """
        a about after again all also am an and any are aren as at be because been before being
        between both but by can could couldn d did didn do does doesn doing don during each for from
        had hadn has hasn have haven having he her here hers herself him himself his how i if in
        into is isn it its itself just ll m me more most my myself no nor not of off on once only or
        other our ours out over own re s same she should shouldn so some such t than that the their
        theirs them themselves then there these they this those through to too under until up us ve
        very was wasn we were weren what when where which while who whom whose why will with would
        wouldn you your yours yourself
    """,
    "dutch": """
        aan als bij dat de deze die dit door een en er haar had heb heeft het hij hoe ik in is je
        met mijn naar niet of om onze op over te uit van voor waar waarom wanneer was wat we welke
        wie wij ze zij zijn
    """,
    "french": """
        a à ai au aux avec c ce ces cette comment d dans de des du elle en est et était il ils j je
        l la le les leur ma mes mon ne nos notre nous on ont ou où par pas pour pourquoi qu quand
        que quel quelle quelles quels qui quoi s sa se ses son sont sur tu un une vous y
    """,
    "german": """
        am an auf aus bei bin das dass dem den der des die du ein eine einem einen einer er es für
        habe haben hat ich ihr ihre im in ist mein meine mit nach nicht oder sein seine sich sie
        sind über um und uns unser unsere vom von wann war waren warum was welche welcher welches
        wer wie wir wird wo wurde zu zum zur
    """,
    "italian": """
        a ai al alla che chi ci come con cosa da dal dei del della di dove e è era gli ha hanno ho i
        il in io l la le lo mi mia mio nel nella non o per perché qual quale quando si sono su sua
        suo un una uno
    """,
    "portuguese": """
        a ao as com como da das de do dos e é ela ele em era está eu foi meu minha na não nas no nos
        o onde os ou para por porque qual quando que quem são se seu sua tem um uma
    """,
    "russian": """
        а был была были было в вы где для его её если за и из или их к как какая какие какой когда
        кто ли мне мой моя мы на наш не но о он она они от по почему с то ты у что это я
    """,
    "spanish": """
        a al como cómo con cuál cuando cuándo de del donde dónde el él ella en era es está fue ha la
        las le lo los me mi mis no o para por que qué quién se son su sus un una y yo
    """,
}

# For reading dates. A language that is not here has its dates read in English alone.
_CODES = """
    arabic:ar armenian:hy basque:eu catalan:ca czech:cs danish:da dutch:nl english:en esperanto:eo
    estonian:et finnish:fi french:fr german:de greek:el hindi:hi hungarian:hu indonesian:id irish:ga
    italian:it lithuanian:lt nepali:ne norwegian:nb persian:fa polish:pl portuguese:pt romanian:ro
    russian:ru serbian:sr spanish:es swedish:sv tamil:ta turkish:tr yiddish:yi
"""
CODES = {name: code for name, _, code in (pair.partition(":") for pair in _CODES.split())}


def checked_language(language: object) -> str:
    known = Stemmer.algorithms()
    if not isinstance(language, str) or language.lower() not in known:
        raise ConfigError(f"there is no stemmer for {language!r}; there are: {', '.join(known)}")
    return language.lower()


@cache
def stop_words(language: str) -> frozenset[str]:
    return frozenset(_STOP_WORDS.get(language, "").split())
