"""From a request, a shopper's history and the counts to the network's inputs. It needs only NumPy."""
