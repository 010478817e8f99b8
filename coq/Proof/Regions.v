(** A global buffer may be cut into equal regions, one for each block or one for each thread. One goal for
    each access then does the work of one for each pair. Mirrored by [cuq_lsp/prove/phases/regions.py]. *)

From Coq Require Import ZArith List Lia.
From Cuq Require Export Proof.Generator Proof.Pairs.
Import ListNotations.
Local Open Scope Z_scope.

(** Buffers, each with the number of bytes that a block or a thread has of it. *)
Definition regions := list (Z * Z).

Definition region_size (T : regions) (id : Z) : option Z :=
  option_map snd (find (fun entry => fst entry =? id) T).

Definition confined (T : regions) (s : stmt) : option (Z * access) :=
  match access_of s with
  | Some (_, _, a) =>
      match target a with Global id => option_map (fun bytes => (bytes, a)) (region_size T id) | _ => None end
  | None => None
  end.

Definition block_term : expr :=
  Binary OAdd (Special BlockIdx AxisX) (Binary OMul (Special GridDim AxisX)
    (Binary OAdd (Special BlockIdx AxisY) (Binary OMul (Special GridDim AxisY) (Special BlockIdx AxisZ)))).

Definition thread_term : expr := Binary OAdd (Binary OMul block_term (volume_term BlockDim)) rank_term.

Definition leaves_region (owner : expr) (bytes : Z) (a : access) (offset : expr) : expr :=
  let within := Binary OSub offset (Binary OMul owner (Const bytes)) in
  Binary OEither (Binary OLt within (Const 0)) (Binary OLt (Const (bytes - width a)) within).

Definition region_goals (k : kernel) (owner : expr) (T : regions) (ds : list description) : list goal :=
  flat_map (fun d => match confined T (statement d) with
                     | Some (bytes, a) =>
                         let straying := option_map (leaves_region owner bytes a) (term_of (earlier d) (address a)) in
                         [facts (learn straying (later d)) ++ one_thread k]
                     | None => []
                     end) ds.

Definition unconfined (T : regions) (ds : list description) : list description :=
  filter (fun d => if confined T (statement d) then false else true) ds.

Definition size_at (T : regions) (p : place) : option Z :=
  match p with InGlobal id => region_size T id | _ => None end.

Definition thread_number (L : launch) (t : thread) : Z := block t * volume (block_dim L) + rank t.

Lemma block_term_eval k L t v : admits k L -> eval (context_of L t) v block_term = block t.
Proof. intros Admits. apply coordinates_give. intros a. apply Admits. Qed.

Lemma thread_term_eval k L t v : admits k L -> eval (context_of L t) v thread_term = thread_number L t.
Proof.
  intros Admits. unfold thread_term. cbn [eval apply_binary].
  now rewrite (block_term_eval _ _ _ _ Admits), (rank_term_eval _ _ Admits).
Qed.

Lemma thread_numbers_differ L t u :
  launched L t -> launched L u -> t <> u -> thread_number L t <> thread_number L u.
Proof.
  intros First Second Different. pose proof (ranks_differ _ _ _ First Second Different) as Ranks.
  destruct First as (_ & _ & First), Second as (_ & _ & Second). unfold thread_number.
  destruct (Z.eq_dec (block t) (block u)) as [Same | Other]; [specialize (Ranks Same) | clear Ranks]; nia.
Qed.
