"""Voice login with Flask. Enrol with `spkver enroll`, and then, in this folder:

STORE=voices SECRET_KEY=... gunicorn --preload --workers 2 --threads 4 app:app
"""

import os

from flask import Flask, Response, request, session

from spkver import InputError, Verifier

app = Flask(__name__, static_url_path="")
app.config.update(SECRET_KEY=os.environ["SECRET_KEY"], MAX_CONTENT_LENGTH=2**21)
verifier = Verifier(os.environ["STORE"])


@app.get("/")
def page() -> Response:
    return app.send_static_file("index.html")


@app.post("/prompt")
def prompt() -> dict:
    return {"say": verifier.challenge(request.form["name"])}


@app.post("/login")
def login() -> tuple[dict, int]:
    """The server alone knows the text, and the reason: both would help an impostor."""
    session.clear()
    decision = verifier.answer(request.form["name"], request.files["audio"].stream)
    app.logger.info("%s: %s", decision.name, decision.reason)
    if not decision:
        return {"message": "Not recognised. Try again, somewhere quiet."}, 401
    session["user"] = decision.name
    return {"message": f"Welcome, {decision.name}."}, 200


@app.errorhandler(InputError)
def bad_input(error: InputError) -> tuple[dict, int]:
    app.logger.warning("%s", error)
    return {"message": "That name or recording cannot be used."}, 400
