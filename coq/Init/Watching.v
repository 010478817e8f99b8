(** An execution stays one if the [watched] argument changes, as the kernel does not read it. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Proof.Obligations.
Import ListNotations.
Local Open Scope Z_scope.

Fixpoint unwatched (e : expr) : bool :=
  match e with
  | Param i => (i <? watched_index)%nat
  | Const _ | Var _ | Special _ _ => true
  | Binary _ a b | Float _ _ a b => unwatched a && unwatched b
  | Count _ a | Wrap _ _ a => unwatched a
  | Select test a b => unwatched test && (unwatched a && unwatched b)
  end.

Fixpoint unwatching (s : stmt) : bool :=
  match s with
  | Seq a b => unwatching a && unwatching b
  | Assign _ e | Assume e => unwatched e
  | Load _ _ a => unwatched (address a)
  | Store _ a e | Update _ _ a e _ => unwatched (address a) && unwatched e
  | Meet _ _ mask _ offer lane => match mask with Some m => unwatched m | None => true end && (unwatched offer &&
    unwatched lane)
  | Operate _ _ operands => forallb unwatched operands
  | If e yes no => unwatched e && (unwatching yes && unwatching no)
  | Loop inner | Block _ inner => unwatching inner
  | _ => true
  end.

Definition ignores_watched (k : kernel) : bool := unwatching (body k) && forallb unwatched (requires k).

Definition watch (byte : Z) (L : launch) : launch :=
  Launch (grid_dim L) (block_dim L) (map (fun i => nth i (arguments L) 0) (seq 0 watched_index) ++ [byte]) (memory L).

Definition watching (byte : Z) (X : execution) : execution :=
  Execution (watch byte (launch_of X)) (trace X) (source_of X) (co_of X) (sc_of X) (dep_of X).

Lemma watch_argument byte L i : (i < watched_index)%nat -> nth i (arguments (watch byte L)) 0 = nth i (arguments L) 0.
Proof.
  intros Below. cbn [watch arguments]. rewrite app_nth1 by now rewrite map_length, seq_length.
  apply nth_error_nth, (map_nth_error (fun i => nth i (arguments L) 0)).
  now rewrite (nth_error_nth' _ 0%nat), seq_nth by now rewrite ?seq_length.
Qed.

Section Thread.
  Variables (byte : Z) (L : launch) (t : thread).
  Local Notation c := (context_of L t).
  Local Notation c' := (context_of (watch byte L) t).

  Lemma unwatched_eval r e : unwatched e = true -> eval c' r e = eval c r e.
  Proof.
    induction e; cbn [unwatched eval]; rewrite ?andb_true_iff; intros Free; try reflexivity;
      [now apply watch_argument, Nat.ltb_lt | ..]; now rewrite ?IHe, ?IHe1, ?IHe2, ?IHe3 by tauto.
  Qed.

  Let free (f : frame) : Prop := match f with Do s => unwatching s = true | _ => True end.

  Lemma step_unwatched now v a next : Forall free (todo now) -> step c now v = Some (a, next) ->
    step c' now v = Some (a, next) /\ Forall free (todo next).
  Proof.
    unfold step. intros Free. destruct Free as [| [s | |] rest Head Rest]; [easy | | now intros [= <- <-] ..].
    assert (After : forall name, Forall free (after name rest)).
    { intros name. induction Rest as [| [] ? ? ? IH]; cbn [after]; auto;
      [now repeat constructor | now destruct (Pos.eqb _ _)]. }
    pose proof Head as Whole. destruct s as [| | | | | | | | | ? ? [] | | | | | | |]; cbn [free unwatching] in Head;
      rewrite ?andb_true_iff in Head; rewrite ?unwatched_eval by tauto;
      try rewrite (map_ext_in (eval c' _) (eval c (get (values now))))
        by (intros; eapply unwatched_eval, forallb_forall; eassumption);
      try destruct (fits _ v); try destruct (truth _); try discriminate; intros [= <- <-];
      (split; [reflexivity|]); cbn [todo]; auto; repeat constructor; tauto.
  Qed.

  Lemma runs_unwatched code actions now : unwatching code = true -> runs c (start code) actions now ->
    runs c' (start code) actions now /\ Forall free (todo now).
  Proof.
    intros Free. induction 1 as [| actions now v a next _ [Runs Frames] Step]; [now repeat constructor|].
    destruct (step_unwatched _ _ _ _ Frames Step). eauto using runs_more.
  Qed.
End Thread.

Theorem watching_executes k X byte : ignores_watched k = true -> executes X k -> executes (watching byte X) k.
Proof.
  intros [Body Requires]%andb_prop [[Sizes Fits Few Met Memory] Launched Runs Meetings Allowed Arranged].
  split; [split | | | exact Meetings | exact Allowed | exact Arranged]; try assumption.
  - rewrite forallb_forall in Requires. rewrite Forall_forall in *. intros e Listed. unfold holds. cbn [watching
  launch_of].
    rewrite unwatched_eval by auto. now apply Met.
  - intros t. destruct (Runs t) as [now Run]. exists now. now apply runs_unwatched.
Qed.
