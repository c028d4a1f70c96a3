import asyncio

from elelem.host.events import ApprovalAsked, ApprovalDecided


def test_each_step_of_a_form_is_a_question(configure, start, shop):
    configure(shop=shop)
    session, asked, decided = start(answers=["y", "Ada", ""]), [], []
    session.on(ApprovalAsked, asked.append).on(ApprovalDecided, decided.append)
    session.reload()
    session.host.registry.get_service("mcp").add(session, {"shop": shop})
    asyncio.run(session.prepare())
    assert "Ada" in session.toolbox.run("shop_book").text
    assert [event.question.id for event in asked] == [event.question.id for event in decided]
    assert [event.answer.text for event in decided] == ["y", "Ada", ""]
    assert {(e.question.kind, e.question.call.name) for e in asked} == {("form", "shop_book")}
