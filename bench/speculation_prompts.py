"""The fixed prompts of the speculation rows: three everyday requests of each kind, written by a model."""

EDITING = [
    """Correct the spelling and grammar of this text. Reply with the corrected text only.

The libary on Mill Street will be closed for three weeks from Monday, while the roof is being repared. Books that are \
due during this time can be returned to the town hall, and no fines will be charged. The childrens reading group have \
moved to the primary school, were it will meet every Thursday at four. We apologise for any inconvenience and look \
forward to welcome you back in the spring.""",
    """In this email, change the day of the meeting from Tuesday to Friday and the name Martin to Priya. Write out the \
whole email.

Dear Martin,

Thank you for sending the drawings of the new kitchen. I have shown them to the builder, who would like to discuss the \
position of the sink before he orders any pipes. Could you come to the house on Tuesday at ten? If Tuesday does not \
suit you, please call me this evening and we will find another time.

Kind regards,
Helen""",
    """Rewrite this paragraph in the past tense, and change nothing else.

Every morning the baker opens his shop at five and lights the two ovens at the back. He mixes flour, water and salt in \
a steel bowl, and leaves the dough to rise under a damp cloth. By seven the first loaves are on the shelves, and a \
short queue of neighbours waits outside in the cold. His daughter takes the money and wraps each loaf in brown \
paper.""",
]

EXTRACTION = [
    """Copy out, word for word, every sentence of this report that mentions the bridge.

The council met on 4 March. The old bridge over the river Arle will close to lorries in June, because two of its stone \
arches have cracked. The swimming pool made a small profit last year. Engineers expect the repairs to the bridge to \
take fourteen months and to cost about two million pounds. A new bus route was approved. While the bridge is closed, \
heavy traffic will be sent along the northern ring road.""",
    """Extract each person's name, job and email address from this text, as a JSON array.

Our team has grown. Amara Okafor (amara.okafor@example.com) joins us as a senior data engineer, after six years in \
Lagos. Tomasz Wieczorek is the new head of customer support, and can be reached at t.wieczorek@example.com. For \
invoices, write to our financial controller, Lucia Fernandez, at lucia.fernandez@example.com.""",
    """List the ingredients in this recipe, with their amounts, one to a line.

Melt 50 grams of unsalted butter in a wide pan and soften two finely chopped onions in it. Add 300 grams of risotto \
rice and stir for a minute, then pour in a small glass of dry white wine. Ladle in one litre of hot vegetable stock, a \
little at a time. Finish with 200 grams of frozen peas, 60 grams of grated parmesan and the zest of one lemon.""",
]

CODE_CHANGES = [
    """Rename the variable `t` to `total` in this function. Reply with the code only.

```python
def order_price(items, discount, shipping):
    t = 0
    for item in items:
        if item.quantity <= 0:
            raise ValueError("quantity must be positive")
        t += item.price * item.quantity
    if discount is not None:
        t -= t * discount.percent / 100
    if t < shipping.free_above:
        t += shipping.fee
    return round(t, 2)
```""",
    """Add type hints to these functions. Reply with the code only.

```python
def count_words(text):
    counts = {}
    for word in text.lower().split():
        counts[word] = counts.get(word, 0) + 1
    return counts

def most_common(counts, limit):
    ranked = sorted(counts.items(), key=lambda pair: pair[1], reverse=True)
    return [word for word, count in ranked[:limit]]
```""",
    """Replace `var` with `const` or `let` in this JavaScript. Reply with the code only.

```javascript
function renderList(container, users) {
  var list = document.createElement("ul");
  for (var i = 0; i < users.length; i++) {
    var item = document.createElement("li");
    item.textContent = users[i].firstName + " " + users[i].lastName;
    list.appendChild(item);
  }
  container.replaceChildren(list);
}
```""",
]

OPEN_WRITING = [
    "Write a short story about a lighthouse keeper who finds something on the beach.",
    "Explain to a child why the seasons change.",
    "What should I think about before adopting a dog?",
]

PROMPTS = {"Editing": EDITING, "Extraction": EXTRACTION, "Code changes": CODE_CHANGES, "Open writing": OPEN_WRITING}
