"""What travels with a saved tokenizer. Each folder imports only those before it:

folder, jit, text, steps, models, engine, api
"""
