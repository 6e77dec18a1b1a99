"""What a person does again and again in the monitor."""


def follow(page, name):
    """Clicks a link, and waits until its page has loaded: the jump to a #fragment comes last, and takes the focus."""
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def submit(page):
    """Presses Enter where that leads to another page, and waits until that has loaded."""
    with page.expect_navigation():
        page.keyboard.press("Enter")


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
