"""What a person does again and again in the monitor."""


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def send(page, reason):
    page.get_by_label("Reason").fill(reason)
    page.locator("#confirmation button").click()


def confirm(page, reason):
    """Sends the form, and goes on from the page that says what was done."""
    send(page, reason)
    with page.expect_navigation(url=lambda url: "form=" not in url):
        page.locator("#outcome").get_by_role("link", name="Go to").click()
