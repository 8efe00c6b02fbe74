"""What the parts of `mindspore.mindrecord` share."""
