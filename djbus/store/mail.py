"""What the core knows of queued mail, which `contrib/mail/` sends."""

# The jobs of this task have their content in a `QueuedMail`, so they cannot be edited or copied.
MAIL_TASK = "djbus.contrib.mail.tasks.deliver"
