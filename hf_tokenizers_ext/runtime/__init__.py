"""What travels with a saved tokenizer. Each folder imports only those before it:

jit, text, steps, models, engine, fallback, folder, api
"""
